"""Long trials that try to break the product. `make drill` runs them."""
