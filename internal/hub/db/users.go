package db

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/crypto/argon2"

	"ambit/internal/text/hint"
)

// hashPassword uses the second set of parameters that RFC 9106 recommends.
func hashPassword(password, salt string) string {
	key := argon2.IDKey([]byte(password), []byte(salt), 3, 64<<10, 4, 32)
	return salt + "$argon2id$" + base64.RawStdEncoding.EncodeToString(key)
}

// FirstUser adds a user if there is none, and returns the password. It returns "" if there was one.
func (d *DB) FirstUser(ctx context.Context, name string) (string, error) {
	if users, err := d.Users(ctx); err != nil || len(users) > 0 {
		return "", err
	}
	password := rand.Text()
	err := change(ctx, d.write, "INSERT INTO users VALUES ($1, $2) ON CONFLICT DO NOTHING",
		name, hashPassword(password, rand.Text()))
	if errors.Is(err, ErrNotFound) { // another replica was first
		return "", nil
	}
	return password, err
}

// SetUser adds a user, or changes one's password and ends their logins.
func (d *DB) SetUser(ctx context.Context, name, password string) error {
	if err := CheckName(name); err != nil {
		return err
	}
	if n := utf8.RuneCountInString(password); n < 12 || n > 256 {
		return hint.With(fmt.Errorf("the password has %d characters", n), "Use from 12 to 256.")
	}
	hash := hashPassword(password, rand.Text())
	return d.transact(ctx, func(tx *sql.Tx) error {
		err := change(ctx, tx,
			"INSERT INTO users VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET password = excluded.password",
			name, hash)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, "DELETE FROM logins WHERE name = $1", name)
		return err
	})
}

// RemoveUser also ends the user's logins.
func (d *DB) RemoveUser(ctx context.Context, name string) error {
	return change(ctx, d.write, "DELETE FROM users WHERE name = $1", storable(name))
}

// Users lists the users' names.
func (d *DB) Users(ctx context.Context) ([]string, error) {
	return all(ctx, d.read, column[string], "SELECT name FROM users ORDER BY name")
}

// LogIn returns the secret of a new login. A wrong name and a wrong password both give ErrNotFound, and take as long.
func (d *DB) LogIn(ctx context.Context, name, password string, expires time.Time) (string, error) {
	hash, err := one(ctx, d.read, column[string], "SELECT password FROM users WHERE name = $1", storable(name))
	if err != nil && !errors.Is(err, ErrNotFound) {
		return "", err
	}
	salt, _, _ := strings.Cut(hash, "$")
	if subtle.ConstantTimeCompare([]byte(hashPassword(password, salt)), []byte(hash)) != 1 {
		return "", ErrNotFound
	}
	secret := rand.Text() + rand.Text()
	return secret, change(ctx, d.write,
		`INSERT INTO logins SELECT CAST($1 AS TEXT), name, CAST($2 AS BIGINT) `+
			`FROM users WHERE name = $3 AND password = $4`,
		digest(secret), micros(expires), name, hash)
}

// LoggedIn returns whose login a secret is, or ErrNotFound.
func (d *DB) LoggedIn(ctx context.Context, secret string) (string, error) {
	return one(ctx, d.read, column[string],
		"SELECT name FROM logins WHERE hash = $1 AND expires > $2", digest(secret), now())
}

// LogOut ends a login.
func (d *DB) LogOut(ctx context.Context, secret string) error {
	_, err := d.write.ExecContext(ctx, "DELETE FROM logins WHERE hash = $1", digest(secret))
	return err
}
