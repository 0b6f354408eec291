from wilks.mixture.core._family import Family

class Limited(Family):
    starter: Family
