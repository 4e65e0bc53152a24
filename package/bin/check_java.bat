@echo off
echo edgebus needs no Java.
exit /b 0
