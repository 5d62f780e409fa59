"""Every command, through each surface, on a small home and on one ten times a heavy user's."""
