"""What every page is made with: navigation, tags, formats, and the last passes over its text."""
