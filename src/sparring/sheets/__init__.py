"""Reading the tables and lists of results that users bring, as spreadsheets save them."""
