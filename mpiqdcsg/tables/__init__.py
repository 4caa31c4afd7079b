"""Tables of text, as users save them and as the package writes them."""
