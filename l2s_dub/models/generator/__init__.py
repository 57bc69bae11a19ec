"""The SLD-L2S generator, which maps lip features, timed phones and a reference voice to codec latents."""
