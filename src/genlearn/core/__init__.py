"""What every subject needs: messages, options, threads, records, the kernel compiler, plot style."""
