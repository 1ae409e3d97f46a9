"""Class totals by group: from a published table to counts that match the target's rows.

There are two steps, because a release or a fold holds totals before there are any rows to match them to.

1. Reading needs no rows, and gives `Totals`, the numbers as written. `sheet` finds the grid, `layout` brings it to one
   row a group, `headings` and `cells` parse it, and `reading` chooses the columns.
2. Matching gives `Groups`, each group's count of each class. `groupings` pairs tables with the rows' columns, `groups`
   matches the names, and `counts` uses the groups' sizes to tell shares from counts and to settle suppressed cells.
"""
