package main

var loadONNX = loadLlama
