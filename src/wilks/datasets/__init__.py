"""Small real data sets for examples, as they appear in Debian's R packages."""

from importlib import resources

import pandas as pd

__all__ = ["faithful", "galaxies"]


def faithful() -> pd.DataFrame:
    """272 eruptions of the Old Faithful geyser: their length, and the wait for the next.

    Both columns, `eruptions` and `waiting`, are in minutes. From Härdle (1991), Smoothing
    Techniques with Implementation in S, by way of R's datasets package; see also Azzalini and
    Bowman (1990), Applied Statistics 39, 357-365.
    """
    return _read("faithful.csv")


def galaxies() -> pd.DataFrame:
    """The `velocity`, in km/s, of 82 galaxies in the Corona Borealis region.

    Measured by Postman, Huchra and Geller (1986), Astronomical Journal 92, 1238-1247, and
    analysed by Roeder (1990), JASA 85, 617-624. This is the copy in Venables and Ripley's MASS
    package, whose 78th value is 26690 where the source has 26960.
    """
    return _read("galaxies.csv")


def _read(name: str) -> pd.DataFrame:
    with resources.files(__name__).joinpath(name).open("rb") as file:
        return pd.read_csv(file)
