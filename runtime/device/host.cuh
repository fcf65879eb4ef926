// Support for the launcher.
