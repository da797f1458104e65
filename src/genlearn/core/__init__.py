"""What all subjects need: messages, options, threads, records, the kernel compiler, plot style."""
