@echo off
rem LogBus's command, for the scripts that call it. It uses the conf\ beside this folder.
setlocal
set "EDGEBUS_HOME=%~dp0.."
"%~dp0edgebus.exe" %*
exit /b %ERRORLEVEL%
