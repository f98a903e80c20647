"""Reading recordings and tables as instruments and people save them."""
