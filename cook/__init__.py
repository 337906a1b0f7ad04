"""An offline terrain cooker: heightfields and DEMs in, quantized-mesh LOD tiles out."""
