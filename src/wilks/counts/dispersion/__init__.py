"""How far counts scatter, by gene and by sample."""
