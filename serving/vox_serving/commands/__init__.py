"""The subcommands of `vox-tts`. Each is imported only when it is run."""
