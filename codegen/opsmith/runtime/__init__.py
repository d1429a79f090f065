"""What launches a stub's plan. Each generated tree gets a verbatim copy of these modules."""
