"""A site's side of a view made by cuts."""
