"""Every option, declared once. Keywords, flags, fields and commands derive from these."""
