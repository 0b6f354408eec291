"""The laws that a component is a product of. `base` is the interface, and `registry` lists them."""
