"""What a batch run keeps on its machine."""
