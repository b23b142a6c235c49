"""Pure maths and compiled kernels. Nothing here imports the rest of the project."""
