"""VoxCPM2 on a batched engine. Needs only torch, numpy, safetensors and tokenizers."""
