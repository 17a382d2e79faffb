"""From text as people and chat models write it, to passages that the model can speak."""
