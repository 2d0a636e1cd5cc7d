"""A trained model outside its study."""
