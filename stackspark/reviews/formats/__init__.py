"""One module for each family of file formats. `registry` lists them."""
