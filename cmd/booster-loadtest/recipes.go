package main

type recipesCommand struct{}
