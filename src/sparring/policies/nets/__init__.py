"""The models as torch modules. Importing any file here imports torch."""
