"""Maps fused kernels to threads and tiles, and generates their source in the kernel dialect."""
