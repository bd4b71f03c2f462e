<?xml version="1.0" encoding="UTF-8"?>
<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">
  <url><loc>http://127.0.0.1:8765/</loc></url>
  <url><loc>http://127.0.0.1:8765/observing.html</loc></url>
  <url><loc>http://127.0.0.1:8765/glossary.html</loc></url>
  <url><loc>http://127.0.0.1:8765/objects/moon.html</loc></url>
  <url><loc>http://127.0.0.1:8765/objects/jupiter.html</loc></url>
  <url><loc>http://127.0.0.1:8765/objects/saturn.html</loc></url>
  <url><loc>http://127.0.0.1:8765/objects/pleiades.html</loc></url>
  <url><loc>http://127.0.0.1:8765/objects/orion-nebula.html</loc></url>
  <url><loc>http://127.0.0.1:8765/objects/andromeda.html</loc></url>
</urlset>
