"""The model of least malfare, and suprema around it, each with a certificate of how far off it may be."""
