"""The inner loop of every solver: fused for the CPU, and in torch for any device."""
