package sagasql

import (
	"context"

	"github.com/amends/amends/internal/pg"
)

// Patches returns a locked instance's patches, oldest first. The statement that took the lock
// could not read them: its snapshot may be older than the row that it locked.
func Patches(ctx context.Context, tx *pg.Tx, saga int64) ([]string, error) {
	return pg.Collect(ctx, tx, pg.Scalar[string], `SELECT patch FROM amends.saga_patches WHERE saga = $1 ORDER BY position`, saga)
}

// AddPatch stores a locked instance's next patch. The first has position 0.
func AddPatch(ctx context.Context, tx *pg.Tx, saga int64, position int, patch string) error {
	_, err := tx.Exec(ctx, `INSERT INTO amends.saga_patches (saga, position, patch) VALUES ($1, $2, $3)`, saga, position, pg.FreeText(patch))
	return err
}

// DropPatches deletes a locked instance's patches.
func DropPatches(ctx context.Context, tx *pg.Tx, saga int64) error {
	_, err := tx.Exec(ctx, `DELETE FROM amends.saga_patches WHERE saga = $1`, saga)
	return err
}
