// Package restore takes back the changes that package saved has recorded.
//
// Everything starts from a saved.History, which is good for one call of Look, Diff or Apply:
//
//	h, err := saved.Load(parts, others) // saved.ErrGone if a part was dropped
//	defer h.Close()
//	plan := restore.Look(h)             // changes nothing; show it and ask
//
//	h, err = saved.Load(parts, others)
//	w := saved.NewWriter(options)       // its Begin must add the new part to parts, durably
//	result, err := restore.Apply(ctx, h, w, restore.Options{Partial: agreed})
//	w.Close()
//
// An undo is itself recorded, so there is one operation. Keep for each turn the list of parts that lead from the
// other state to the present one, oldest first, and always pass all of it:
//
//   - While the turn runs, add each of its parts.
//   - When an undo or redo begins, add its part as well. If it is cut short or leaves steps out, the longer list
//     describes just what is left to do, so the same call finishes the job.
//   - When it is complete, or given up, the list becomes the parts that the attempts added. Restoring those is the
//     redo, and so on in turn. Pass the parts that left the list among saved.Load's others from then on.
//
// To take back one call, pass only its parts. For the net diff of several turns, join their lists.
//
// Apply follows no symbolic link in any part of a path, overwrites no later change, and acts with the rights of the
// process. A part is as trustworthy as its store's owner, so root must not restore the parts of a user who may not
// become root. Access times, ctimes and inode numbers are not restored.
package restore
