#!/bin/sh
# Writes the primes below a limit to primes.txt. It needs nothing but a shell.
limit=${1:-1000} count=0 n=2
while [ "$n" -lt "$limit" ]; do
	d=2
	while [ $((d * d)) -le "$n" ] && [ $((n % d)) -ne 0 ]; do d=$((d + 1)); done
	if [ $((d * d)) -gt "$n" ]; then
		echo "$n"
		count=$((count + 1))
	fi
	n=$((n + 1))
done >primes.txt
echo "$count primes below $limit"
