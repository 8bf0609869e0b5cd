"""What kernels need that Python cannot say, in LLVM's own instructions. It is imported only to compile."""
