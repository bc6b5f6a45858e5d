"""Files and frames into `Labels` and `Table`. Everything uncertain about an input is settled here.

`reader` is the way in, and `options.Reading` holds its flags. A file becomes `Labels` in steps:

1. `tables` parses the file into a `sheet.Sheet` of cells.
2. `layouts` recognises how the sheet holds its labels. With the columns that `ids` finds, a layout
   gives `answers.Answers`: who wrote which names for which row.
3. `combining.build_labels` turns the answers of all files into one `Labels`. On the way,
   `spellings` merges the names of one class, `class_names` settles the list of classes, and
   `taxonomies` supplies the groups. Where a name has two readings, the test in `agreement` decides.
4. `joining` reads a table's features, whose types `columns` finds, and attaches the labels of other
   files to them.
5. `corrections` and `gold` add a person's decisions. `journal` guards their files against lost
   edits, and `alignment` checks that they are about the right rows.

`folders` and `arrays` read inputs that are no tables. `frames` and `targets` read Python's X and y.
"""
