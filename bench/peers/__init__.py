"""What cnnscope is timed against."""
