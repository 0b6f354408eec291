"""What is fitted: the study's rows, and the structure and random terms over them."""
