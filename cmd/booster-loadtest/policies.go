package main

type policiesCommand struct{}
