package main

type cacheCommand struct{}
