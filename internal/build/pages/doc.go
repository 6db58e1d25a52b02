// Package pages lets a program give up the pages of its file that only its start has needed.
package pages
