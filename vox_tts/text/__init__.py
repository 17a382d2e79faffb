"""From text as people and chat models write it, to segments that the model can speak."""
