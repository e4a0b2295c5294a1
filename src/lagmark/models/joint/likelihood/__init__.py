"""From a specification to the kernel's tables, and the log-likelihood that it returns."""
