"""The virtual machine that runs a call: its bytecode compiler, executables and interpreter."""
