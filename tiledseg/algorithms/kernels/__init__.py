"""How kernels are compiled, and the pieces that kernels in other files share."""
