"""One rule a file. They judge a load plan, and know no engine and no architecture by name."""
