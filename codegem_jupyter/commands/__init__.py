"""The commands that `%codegem`, the `codegem` program and the panel share."""
