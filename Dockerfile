FROM python:3.11-slim

WORKDIR /src
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt . \
    && useradd --create-home --uid 1000 certmatch \
    && install -d -o certmatch /home/certmatch/.cache /home/certmatch/data

USER certmatch
WORKDIR /home/certmatch
ENV CERTMATCH_DATA_DIR=/home/certmatch/data
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=5)"]
ENTRYPOINT ["certmatch"]
CMD ["serve", "--host", "0.0.0.0"]
