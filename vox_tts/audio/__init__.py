"""Audio in and out: decoding and mending clips to clone; resampling, levelling and encoding speech."""
