#!/bin/sh
echo kept | tee note >~/note
