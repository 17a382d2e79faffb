"""Voices that last: the store on disk, the built-in ones, and finding the one that a request names."""
